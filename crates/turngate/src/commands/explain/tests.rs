use super::lanes;
use super::step::{Kind, Outcome, Step};

fn call(tool: usize, start_ms: u64, end_ms: u64) -> Step {
    Step { name: Some(format!("tool{tool}")), ..Step::new(Kind::Call, start_ms, end_ms) }
}

fn shape(steps: &[Step], max_lanes: usize) -> Vec<(String, usize)> {
    lanes::fit(steps, max_lanes)
        .iter()
        .map(|lane| (lane.first().label(), lane.steps.len()))
        .collect()
}

#[test]
fn steps_are_merged_no_more_than_the_room_demands() {
    let steps = [call(0, 0, 1), call(0, 1, 2), call(1, 2, 9), call(0, 9, 10)];
    let sizes =
        |max_lanes| shape(&steps, max_lanes).into_iter().map(|(_, size)| size).collect::<Vec<_>>();
    assert_eq!([sizes(4), sizes(3), sizes(2)], [vec![1; 4], vec![2, 1, 1], vec![3, 1]]);
}

#[test]
fn what_went_wrong_and_what_was_slow_outlast_the_rest() {
    let mut steps: Vec<_> = (0..50).map(|tool| call(tool, 0, 10)).collect();
    steps[7].took_ms = 500;
    steps[40].outcome = Some(Outcome::TimedOut);
    assert_eq!(shape(&steps, 2), [("call tool7".into(), 1), ("call tool40".into(), 1)]);
}

#[test]
fn calls_side_by_side_count_once() {
    let steps = [call(0, 20, 25), call(0, 0, 10), call(0, 2, 4), call(0, 5, 12)];
    assert_eq!(lanes::by_label(steps.iter())[0].busy_ms(), 17);
}

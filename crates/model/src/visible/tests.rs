use super::*;

#[test]
fn markup_is_hidden_however_the_text_is_split() {
    let cases = [
        ("\n<think>a </b> `</think>\n\nHi", "Hi", false),
        ("Hi <think>cut off", "Hi ", false),
        ("a <<tool_call>{}</tool_call> b", "a < b", true),
        ("<function=f><parameter=q>1</parameter></function></tool_call>", "", true),
        ("<function_calls><invoke name=\"f\">", "", true),
        ("So<｜tool▁calls▁begin｜>f<｜tool▁calls▁end｜>", "So", true),
        ("`a`<｜DSML｜function_calls>x", "`a`", true),
        ("a ` b\n<tool_call>", "a ` b\n", true),
        ("~~~\na\n~~~\n[TOOL_CALLS]f{}", "~~~\na\n~~~\n", true),
    ];
    let untouched =
        ["1 < 2 [a] <thin", "`<think>` ``a`</think>``", "````\n```\n<tool_call>\n````", " é"];
    for (text, expected, leaked) in cases.into_iter().chain(untouched.map(|it| (it, it, false))) {
        for (at, _) in text.char_indices() {
            let mut filter = Filter::default();
            let shown = filter.push(&text[..at]) + &filter.push(&text[at..]);
            let end = filter.finish();
            assert_eq!((&*end.text, end.leaked), (expected, leaked), "{text}");
            assert_eq!((shown + &end.rest).trim_start(), expected.trim_start(), "{text}");
        }
    }
}

#[test]
fn reasoning_with_no_opening_tag_leaves_the_final_text() {
    let mut filter = Filter::default();
    filter.push("Let me see.</think>\n\nFour.");
    assert_eq!(filter.finish().text, "Four.");
}

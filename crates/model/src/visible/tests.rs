use super::*;

#[test]
fn markup_is_hidden_however_the_text_is_split() {
    let cases = [
        ("\n<think>a </b> `</think>\n\nHi", "Hi", false),
        ("Hi\n<think>cut off", "Hi\n", false),
        ("Hi <think>hm</think>there", "Hi there", false),
        ("Sure. <think>hm</think> Hi", "Sure.  Hi", false),
        ("Hi, <think>my plan: flatter him</think> how so", "Hi,  how so", false),
        ("Hi <think>a\nb</think> there", "Hi  there", false),
        ("Use <think></think>.\n<think>hm</think>Hi", "Use <think></think>.\nHi", false),
        ("<thought>a</thought>[THINK]b[/THINK] Hi", "Hi", false),
        ("<thinking>a</thinking>\nHi", "Hi", false),
        ("<reasoning>a <b></reasoning>\n<Thought>c</Thought>Hi", "Hi", false),
        ("◁think▷a◁/think▷Hi", "Hi", false),
        ("<next_year:thinking>a</next_year:thinking> Hi", "Hi", false),
        ("[REASONING]cut off", "", false),
        ("<|channel>thought\na<channel|>Hi", "Hi", false),
        ("<|START_THINKING|>a<|END_THINKING|><|START_TEXT|>Hi<|END_TEXT|>", "Hi", false),
        (
            "<|begin_of_thought|>a<|end_of_thought|>\n<|begin_of_solution|>1<b<|end_of_solution|>",
            "1<b",
            false,
        ),
        ("<|open|>think<|sep|>a<|close|>think<|sep|><|open|>response<|sep|>Hi", "Hi", false),
        ("<|think|>a<|end|><|begin|>assistant<|content|>thoughts vary", "thoughts vary", false),
        (
            "<|channel|>analysis<|message|>a < b<|end|><|start|>assistant<|channel|>final<|message|>c < d<|return|>",
            "c < d",
            false,
        ),
        ("<|channel|>commentary to=functions.f <|constrain|>json<|message|>{}<|call|>", "", true),
        ("<|START_ACTION|>[{}]<|END_ACTION|>", "", true),
        ("<|tool_calls_section_begin|><|tool_call_begin|>f<|tool_calls_section_end|>", "", true),
        ("A <think> tag.<tool_call> {}", "A <think> tag.", true),
        ("So <tool_call>f\n<arg_key>", "So ", true),
        ("a <<tool_call>{}</tool_call> b", "a < b", true),
        ("<function=f><parameter=q>1</parameter></function></tool_call>", "", true),
        ("<function_calls><invoke name=\"f\">", "", true),
        ("So<｜tool▁calls▁begin｜>f<｜tool▁calls▁end｜>", "So", true),
        ("`a`<｜DSML｜function_calls>\nx", "`a`", true),
        ("a ` b\n<tool_call>", "a ` b\n", true),
        ("~~~\na\n~~~\n[TOOL_CALLS]f{}", "~~~\na\n~~~\n", true),
    ];
    let untouched = [
        "R1 wraps reasoning in a <think> tag. Here is how…",
        "First part. Split on </think> and keep the rest.",
        "Use <think> and </think> tags",
        "Wrap it in <think>…</think>, or in \"[THINK]it[/THINK]\".",
        "The pair (<thought></thought>) is Gemma's: <thought>a</thought>",
        "- It uses <think> and </think>\n- So do others",
        "Qwen emits <tool_call> tags around JSON.",
        "It ends in </think>.",
        "Look for [TOOL_CALLS]",
        "1 < 2 [a] <thin",
        "`<think>` ``a`</think>``",
        "````\n```\n<tool_call>\n````",
        " é",
        "[Thinking](https://example.com) helps",
        "<b>Bold</b> and <reasoning>more</reasoning>",
        "<|endoftext|> ends a text, and <|channel|> names a channel",
        "[1] is a note",
    ];
    for (text, expected, leaked) in cases.into_iter().chain(untouched.map(|it| (it, it, false))) {
        for (at, _) in text.char_indices() {
            let mut filter = Visible::default();
            let shown = filter.push(&text[..at]) + &filter.push(&text[at..]);
            let end = filter.finish();
            assert_eq!((&*end.text, end.leaked), (expected, leaked), "{text}");
            assert_eq!((shown + &end.rest).trim_start(), expected.trim_start(), "{text}");
        }
    }
}

#[test]
fn reasoning_with_no_opening_tag_leaves_the_final_text() {
    let texts = [
        "Let me see.</think>\n\nFour.",
        "So </think>\nFour.",
        "a ` b</think>\nFour.",
        "a ` b</think>Four.",
    ];
    for text in texts {
        for (at, _) in text.char_indices() {
            let mut filter = Visible::default();
            filter.push(&text[..at]);
            filter.push(&text[at..]);
            assert_eq!(filter.finish().text, "Four.", "{text}");
        }
    }
}

#[test]
fn tags_do_not_reread_the_blanks_before_them() {
    // Either would take minutes if they did.
    let blanks = " ".repeat(500_000);
    for text in [format!("a\n{blanks}"), format!("{blanks}a\n")] {
        let mut filter = Visible::default();
        filter.push(&text);
        filter.push(&"<think></think>".repeat(30_000));
        assert_eq!(filter.finish().text, text);
    }
}

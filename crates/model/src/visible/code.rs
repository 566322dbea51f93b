//! Follows Markdown's code spans and fences, in which a tag is only being talked about.

#[derive(Default)]
pub(super) struct Code {
    pub open: Option<Run>,
    run: Option<Run>,
    line_has_text: bool,
}

/// Backticks or tildes in a row.
#[derive(Clone, Copy)]
pub(super) struct Run {
    mark: char,
    length: usize,
    starts_line: bool,
}

impl Run {
    pub(super) fn is_fence(self) -> bool {
        self.starts_line && self.length >= 3
    }

    fn closes(self, open: Self) -> bool {
        self.mark == open.mark
            && (self.length == open.length || (open.is_fence() && self.length > open.length))
            && (self.starts_line || !open.is_fence())
    }
}

impl Code {
    pub(super) fn read(&mut self, c: char) {
        if let Some(run) = self.run.take_if(|run| run.mark != c) {
            match self.open {
                Some(open) if run.closes(open) => self.open = None,
                None if run.mark == '`' || run.is_fence() => self.open = Some(run),
                _ => {}
            }
        }
        if matches!(c, '`' | '~') {
            let starts_line = !self.line_has_text;
            self.run.get_or_insert(Run { mark: c, length: 0, starts_line }).length += 1;
        }
        if c == '\n' {
            // A stray backtick must not uncover the rest of the reply.
            self.open = self.open.filter(|open| open.is_fence());
        }
        self.line_has_text = c != '\n' && (self.line_has_text || !c.is_whitespace());
    }
}

-- As JSON: the untrusted text that the model had read when it wrote the note. NULL for none.
ALTER TABLE notes ADD COLUMN taint TEXT;

-- As JSON: "forward", or "stranger" for a bot's line. NULL for a person's own words.
ALTER TABLE lines ADD COLUMN outside TEXT;

//! In the three crates that have layers, each module imports only the layers before it.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};

/// Each crate's layers, the lowest first.
const CRATES: [(&str, &str); 3] = [
    (
        "gateway",
        "util types ports state runtime policy toolset delivery door jobs chat_lines built_in turn session gateway",
    ),
    ("turngate", "support connectors config daemon commands"),
    ("discord", "snowflake rest incoming gateway catch_up commands dispatch outgoing places probe"),
];

/// Only the door can make an `Admitted` because the type is declared there, and the port names it.
const EXCEPTION: &str = "gateway/src/ports/tools.rs imports door";

#[test]
fn no_layer_imports_one_above_it() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("crates");
    let mut faults = Vec::new();
    for (name, layers) in CRATES {
        let layers: Vec<_> = layers.split(' ').collect();
        let source = crates.join(name).join("src");
        for file in rust_files(&source) {
            let path = file.strip_prefix(&source).unwrap().with_extension("");
            let mut module: Vec<_> = path.iter().map(|part| part.to_str().unwrap()).collect();
            module.pop_if(|last| ["mod", "lib", "main"].contains(last));
            let Some(own) = module.first() else { continue };
            let file_name = file.strip_prefix(&crates).unwrap().display();
            let Some(level) = layers.iter().position(|layer| layer == own) else {
                faults.push(format!("{file_name} is in no layer"));
                continue;
            };
            for import in imports(&fs::read_to_string(&file).unwrap(), module.len()) {
                // Whatever else the crate's root has is made of the top layer, and so is above all.
                let is_constant = import == import.to_uppercase();
                if !is_constant && !layers[..=level].contains(&import.as_str()) {
                    faults.push(format!("{file_name} imports {import}"));
                }
            }
        }
    }
    assert_eq!(faults, [EXCEPTION]);
}

#[test]
fn an_import_is_found_however_it_is_written() {
    let code = r#"
        use crate::{a, b::{x, y}};
        use super::sibling;
        use super::super::c::Thing;
        /// crate::comment
        pub(crate) fn f() { println!("crate::text {}", crate::d::VALUE); }
        mod tests { use super::super::sibling; use super::super::super::e; }
    "#;
    assert_eq!(imports(code, 2), ["a", "b", "c", "d", "e"]);
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).expect("a source folder") {
        let path = entry.expect("a folder's entry").path();
        if path.is_dir() {
            files.extend(rust_files(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// The names in the crate's root that `code` refers to, from a module that many levels deep.
fn imports(code: &str, depth: usize) -> Vec<String> {
    let mut found = Vec::new();
    collect(code.parse().expect("Rust source"), depth, &mut found);
    found
}

fn collect(stream: TokenStream, depth: usize, found: &mut Vec<String>) {
    let tokens: Vec<_> = stream.into_iter().collect();
    let is_word = |at: usize, word: &str| matches!(&tokens[at], TokenTree::Ident(it) if it == word);
    let is_colon =
        |at: usize| matches!(tokens.get(at), Some(TokenTree::Punct(it)) if it.as_char() == ':');
    let mut levels_up = 0;
    for (at, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) => {
                let is_module = at >= 2 && is_word(at - 2, "mod");
                collect(group.stream(), depth + usize::from(is_module), found);
            }
            TokenTree::Ident(_) if is_colon(at + 1) && is_colon(at + 2) => {
                levels_up = if is_word(at, "super") { levels_up + 1 } else { 0 };
                if is_word(at, "crate") || levels_up == depth {
                    found.extend(first_names(&tokens[at + 3]));
                }
            }
            TokenTree::Punct(mark) if mark.as_char() == ':' => {}
            _ => levels_up = 0,
        }
    }
}

/// `a` of `a`, and `a` and `b` of `{a, b::c}`.
fn first_names(token: &TokenTree) -> Vec<String> {
    let TokenTree::Group(group) = token else { return vec![token.to_string()] };
    let tokens: Vec<_> = group.stream().into_iter().collect();
    let items = tokens.split(|it| matches!(it, TokenTree::Punct(mark) if mark.as_char() == ','));
    items.filter_map(<[_]>::first).map(TokenTree::to_string).collect()
}

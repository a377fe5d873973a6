//! Patterns that read labels from paths.

use std::collections::HashSet;
use std::path::Path;
use std::str::FromStr;

use polyad::Error;

use crate::is_picture;

/// The longest pattern, in bytes.
const LONGEST: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Literal(String),
    /// `*`: as much as possible, or nothing.
    Anything,
    /// The first `{name}` of a factor: as little as possible, but not nothing.
    Capture(usize),
    /// A later `{name}`: the same label again.
    Repeat(usize),
}

/// A pattern such as `{person}/*_{light}.png`.
///
/// `{name}` captures a factor's label and `*` matches anything, both within one part of a path. A name may come
/// again in a later part, where it must match the same text. The extension matches in any case; without one,
/// every picture's does.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    names: Vec<String>,
    parts: Vec<Vec<Token>>,
    extension: Option<String>,
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |cause: &str| Error::Invalid(format!("the pattern {text:?} {cause}"));
        if text.len() > LONGEST {
            return Err(Error::Invalid(format!("a pattern may have at most {LONGEST} bytes")));
        }
        let (stem, extension) = match text.rsplit_once('.') {
            Some((stem, "*")) => (stem, None),
            Some((stem, extension)) if is_picture(Path::new(text)) => (stem, Some(extension.to_owned())),
            _ => (text, None),
        };
        let (mut names, mut parts) = (Vec::<String>::new(), Vec::new());
        for mut rest in stem.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")) {
            let (mut tokens, known) = (Vec::new(), names.len());
            while !rest.is_empty() {
                let length = if let Some(inside) = rest.strip_prefix('{') {
                    let name = inside
                        .split_once('}')
                        .map(|(name, _)| name)
                        .filter(|name| !name.is_empty() && !name.contains(['{', '*']));
                    let name = name.ok_or_else(|| invalid("has a { that is not followed by a name and a }"))?;
                    tokens.push(match names.iter().position(|other| other == name) {
                        Some(factor) if factor < known => Token::Repeat(factor),
                        Some(_) => {
                            return Err(invalid(&format!("has {{{name}}} twice in the part that first names it")));
                        }
                        None if matches!(tokens.last(), Some(Token::Capture(_))) => {
                            return Err(invalid("needs some text between two names"));
                        }
                        None => {
                            names.push(name.to_owned());
                            Token::Capture(names.len() - 1)
                        }
                    });
                    name.len() + 2
                } else if rest.starts_with('*') {
                    tokens.push(Token::Anything);
                    1
                } else {
                    let length = rest.find(['{', '*']).unwrap_or(rest.len());
                    tokens.push(Token::Literal(rest[..length].to_owned()));
                    length
                };
                rest = &rest[length..];
            }
            parts.push(tokens);
        }
        if names.is_empty() {
            return Err(invalid("names no factor; write one in braces, as in {person}/*.png"));
        }
        Ok(Self { names, parts, extension })
    }
}

impl Pattern {
    /// The names of the factors, in the order in which they first appear.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The label of each factor, if the pattern matches `path`, which is relative to the folder.
    pub fn labels(&self, path: &Path) -> Option<Vec<String>> {
        let extension = path.extension()?;
        let stem = path.with_extension("");
        if self.extension.as_ref().is_some_and(|wanted| !extension.eq_ignore_ascii_case(wanted))
            || stem.iter().count() != self.parts.len()
        {
            return None;
        }
        let mut labels = vec![String::new(); self.names.len()];
        let mut parts = self.parts.iter().zip(&stem);
        parts
            .all(|(tokens, part)| matches(tokens, &part.to_string_lossy(), &mut labels, &mut HashSet::new()))
            .then_some(labels)
    }
}

/// `failed` remembers the ends of the tokens and the text that do not match, which keeps the search polynomial.
fn matches(tokens: &[Token], text: &str, labels: &mut [String], failed: &mut HashSet<(usize, usize)>) -> bool {
    let Some((token, later)) = tokens.split_first() else { return text.is_empty() };
    if !failed.insert((tokens.len(), text.len())) {
        return false;
    }
    let mut cuts = (0..=text.len()).filter(|&cut| text.is_char_boundary(cut));
    match token {
        Token::Literal(literal) => text.strip_prefix(literal).is_some_and(|rest| matches(later, rest, labels, failed)),
        Token::Repeat(factor) => {
            text.strip_prefix(&labels[*factor]).is_some_and(|rest| matches(later, rest, labels, failed))
        }
        Token::Anything => cuts.rev().any(|cut| matches(later, &text[cut..], labels, failed)),
        Token::Capture(factor) => {
            let cut = cuts.find(|&cut| cut > 0 && matches(later, &text[cut..], labels, failed));
            cut.inspect(|&cut| text[..cut].clone_into(&mut labels[*factor])).is_some()
        }
    }
}

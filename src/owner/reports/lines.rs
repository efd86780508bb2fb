//! A text line by line, or the lines in which two texts differ.

use anyhow::Result;

/// Without its line end.
pub enum Line {
    Same(String),
    Added(String),
    Removed(String),
    /// Stands for unchanged lines between two changes.
    Gap,
}

/// All of `after`, unless there is another text to compare it with.
pub fn compare(before: Option<&str>, after: &str) -> Result<Vec<Line>> {
    let Some(before) = before.filter(|before| *before != after) else {
        return Ok(after.lines().map(|text| Line::Same(text.into())).collect());
    };
    let (mut lines, mut options) = (Vec::new(), git2::DiffOptions::new());
    let (before, after, options) = (before.as_bytes(), after.as_bytes(), options.force_text(true));
    let mut patch = git2::Patch::from_buffers(before, None, after, None, Some(options))?;
    patch.print(&mut |_, _, line| {
        let text = String::from_utf8_lossy(line.content()).trim_end_matches(['\r', '\n']).into();
        match line.origin() {
            ' ' => lines.push(Line::Same(text)),
            '+' => lines.push(Line::Added(text)),
            '-' => lines.push(Line::Removed(text)),
            'H' if !lines.is_empty() => lines.push(Line::Gap),
            _ => {}
        }
        true
    })?;
    Ok(lines)
}

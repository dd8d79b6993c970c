//! The comments of a program's source. They affect nothing that is computed.

/// The comments of one assignment, or of the `return`.
#[derive(Clone, Debug, Default)]
pub(crate) struct LineComments {
    /// The assigned name, or empty for the `return`. Rewrites move statements, but keep names.
    pub name: String,
    /// The number of earlier lines that assign `name`.
    pub occurrence_index: usize,
    /// The texts of the comment lines before it.
    pub leading: Vec<String>,
    /// The texts of the comments on the line itself.
    pub trailing: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Comments {
    /// The lines that describe the whole program.
    pub header: Vec<String>,
    pub lines: Vec<LineComments>,
}

impl Comments {
    pub fn has_line(&self, name: &str) -> bool {
        self.lines.iter().any(|line| line.name == name)
    }
}

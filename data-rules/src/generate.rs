use crate::*;
use crate::diagnostics::Problem;
fn unread<T>() -> Result<T, Diagnostics> {
    let mut errors = Diagnostics::default();
    errors.push(Problem::new("nothing of that name is declared").nowhere());
    Err(errors)
}
impl Rules {
    /// The archives that are available on a platform.
    pub fn archives(&self, _: &Platform) -> Result<Vec<Archive>, Diagnostics> { Ok(Vec::new()) }
    /// The declared files of a fetched archive.
    pub fn expand_archive(&self, _: &ArchiveUse, _: &std::path::Path) -> Result<FileTree, Diagnostics> { unread() }
    /// What one run of a genrule gets.
    pub fn genrule(&self, _: &GenruleId, _: &Platform, _: &dyn Fn(&TargetId, Role) -> Vec<String>) -> Result<Genrule, Diagnostics> { unread() }
    /// Where a line for a key of a genrule belongs.
    pub fn genrule_site(&self, id: &GenruleId, _: &str) -> Site {
        Site { manifest: id.folder.join("Cargo.toml"), table: id.name.clone(), table_line: None, key_line: None }
    }
}

//! Keeps imports pointing one way, and keeps each dependency inside the module that owns it.
//!
//! Cargo forbids cycles between crates. These tests forbid them between modules.

#[path = "architecture/module_tree.rs"]
mod module_tree;

use module_tree::{ModuleTree, Reference, Segments, Target};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const LIBRARY_ROOT: &str = "src/lib.rs";
const DSL_ROOT: &str = "dsl/src/lib.rs";
const PYTHON_ROOT: &str = "python/src/lib.rs";
const CRATE_ROOTS: [&str; 6] = [
    "kernels/src/lib.rs",
    DSL_ROOT,
    "proxy_tasks/src/lib.rs",
    LIBRARY_ROOT,
    "src/main.rs",
    PYTHON_ROOT,
];
const IO_MODULES: [&str; 6] = [
    "std::fs",
    "std::io",
    "std::net",
    "std::os",
    "std::env",
    "std::process",
];
const IO_MACROS: [&str; 5] = ["print!", "println!", "eprint!", "eprintln!", "dbg!"];

/// For each module, the modules that it depends on, each with one reference that causes this.
type DependencyGraph = BTreeMap<String, BTreeMap<String, String>>;

fn read_references(crate_root: &str) -> BTreeSet<Reference> {
    ModuleTree::parse(&Path::new(env!("CARGO_MANIFEST_DIR")).join(crate_root)).list_references()
}

fn format_target(target: &Target) -> String {
    match target {
        Target::Module(path) | Target::External(path) => path.join("::"),
        Target::Item { module, name } => format!("{}::{name}", module.join("::")),
    }
}

fn format_reference(reference: &Reference) -> String {
    format!(
        "{} uses {}",
        reference.source.join("::"),
        format_target(&reference.target)
    )
}

/// Whether the target of `reference` is `path`, or is inside it.
fn has_target_in(reference: &Reference, path: &str) -> bool {
    format!("{}::", format_target(&reference.target)).starts_with(&format!("{path}::"))
}

fn has_source_in(reference: &Reference, top_level_module: &str) -> bool {
    reference
        .source
        .get(1)
        .is_some_and(|name| name == top_level_module)
}

/// Returns a graph with one edge for each reference: between the two siblings that contain its
/// source and its target. The items of the siblings' parent form one more node, `PARENT::self`, so
/// that a cycle through them is found too.
fn build_dependency_graph(references: &BTreeSet<Reference>) -> DependencyGraph {
    let mut graph = DependencyGraph::new();
    for reference in references {
        let source = &reference.source;
        let target = match &reference.target {
            // The paths that go through an imported ancestor are references of their own.
            Target::Module(module) if source.starts_with(module) => continue,
            Target::Module(module) | Target::Item { module, .. } => module,
            Target::External(_) => continue,
        };
        let is_reexport_of_descendant = reference.is_reexport && target.starts_with(source);
        if source == target || is_reexport_of_descendant {
            continue;
        }
        let depth = std::iter::zip(source, target)
            .take_while(|(a, b)| a == b)
            .count();
        let format_node = |path: &Segments| {
            format!(
                "{}::{}",
                path[..depth].join("::"),
                path.get(depth).map_or("self", String::as_str)
            )
        };
        let dependencies = graph.entry(format_node(source)).or_default();
        dependencies.insert(format_node(target), format_reference(reference));
    }
    graph
}

/// Returns a shortest path from `start` to itself, with `start` at both ends.
fn find_cycle_through<'a>(graph: &'a DependencyGraph, start: &'a str) -> Option<Vec<&'a str>> {
    let mut paths = std::collections::VecDeque::from([vec![start]]);
    let mut visited = BTreeSet::new();
    while let Some(path) = paths.pop_front() {
        for next in graph
            .get(*path.last()?)
            .into_iter()
            .flat_map(BTreeMap::keys)
        {
            let extended_path = [&path[..], &[next.as_str()]].concat();
            if next == start {
                return Some(extended_path);
            }
            if visited.insert(next) {
                paths.push_back(extended_path);
            }
        }
    }
    None
}

/// Describes each cycle by its path, followed by one line with the cause of each edge.
fn describe_cycles(references: &BTreeSet<Reference>) -> Vec<String> {
    let graph = build_dependency_graph(references);
    let mut described_nodes = BTreeSet::new();
    let mut descriptions = Vec::new();
    for node in graph.keys() {
        if !described_nodes.contains(node.as_str())
            && let Some(cycle) = find_cycle_through(&graph, node)
        {
            let mut lines = vec![cycle.join(" -> ")];
            lines.extend(
                cycle
                    .array_windows()
                    .map(|[from, to]| graph[*from][*to].clone()),
            );
            descriptions.push(lines.join("\n    "));
            described_nodes.extend(cycle);
        }
    }
    descriptions
}

#[track_caller]
fn assert_no_reference(crate_root: &str, is_forbidden: impl Fn(&Reference) -> bool) {
    let references = read_references(crate_root);
    let violations: Vec<String> = references
        .iter()
        .filter(|reference| is_forbidden(reference))
        .map(format_reference)
        .collect();
    assert!(violations.is_empty(), "{crate_root}: {violations:#?}");
}

#[test]
fn modules_have_no_import_cycles() {
    let mut descriptions = Vec::new();
    for crate_root in CRATE_ROOTS {
        for cycle in describe_cycles(&read_references(crate_root)) {
            descriptions.push(format!("{crate_root}: {cycle}"));
        }
    }
    assert!(
        descriptions.is_empty(),
        "import cycles:\n{}",
        descriptions.join("\n")
    );
}

#[test]
fn only_cli_uses_terminal_libraries() {
    const LIBRARIES: [&str; 4] = ["clap", "clap_complete", "ctrlc", "indicatif"];
    for crate_root in CRATE_ROOTS {
        assert_no_reference(crate_root, |reference| {
            let is_in_cli = crate_root == LIBRARY_ROOT && has_source_in(reference, "cli");
            !is_in_cli
                && LIBRARIES
                    .iter()
                    .any(|library| has_target_in(reference, library))
        });
    }
    let references = read_references(LIBRARY_ROOT);
    for library in LIBRARIES {
        assert!(
            references
                .iter()
                .any(|reference| has_target_in(reference, library)),
            "no use of {library} was found"
        );
    }
}

#[test]
fn report_uses_no_files_runs_or_databases() {
    let references = read_references(LIBRARY_ROOT);
    assert!(
        references
            .iter()
            .any(|reference| has_source_in(reference, "report"))
    );
    for forbidden_name in ["Run", "RunDirectory", "Database"] {
        let is_use = |reference: &Reference| matches!(&reference.target, Target::Item { name, .. } if name == forbidden_name);
        assert!(
            references.iter().any(is_use),
            "no use of {forbidden_name} was found"
        );
        assert_no_reference(LIBRARY_ROOT, |reference| {
            has_source_in(reference, "report") && is_use(reference)
        });
    }
    assert_no_reference(LIBRARY_ROOT, |reference| {
        let file_modules = ["std::fs", "rusqlite", "proxy_tasks::files"];
        has_source_in(reference, "report")
            && file_modules
                .iter()
                .any(|path| has_target_in(reference, path))
    });
}

fn is_io(reference: &Reference) -> bool {
    IO_MODULES
        .iter()
        .chain(&IO_MACROS)
        .any(|path| has_target_in(reference, path))
}

#[test]
fn dsl_does_no_io() {
    assert_no_reference(DSL_ROOT, is_io);
}

#[test]
fn python_extension_uses_only_three_items_of_cli() {
    let used_names: BTreeSet<String> = read_references(PYTHON_ROOT)
        .into_iter()
        .filter_map(|reference| match reference.target {
            Target::External(path) if path.starts_with(&["optforge".into(), "cli".into()]) => {
                path.get(2).cloned()
            }
            _ => None,
        })
        .collect();
    assert_eq!(
        Vec::from_iter(used_names),
        ["SHUTDOWN_TIMEOUT", "TerminalSink", "run_command_line"]
    );
}

/// Returns the references of a crate whose files have the given paths and contents.
fn read_example_references(files: &[(&str, &str)]) -> BTreeSet<Reference> {
    let directory = tempfile::tempdir().unwrap();
    for (name, source) in files {
        let path = directory.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, source).unwrap();
    }
    ModuleTree::parse(&directory.path().join("lib.rs")).list_references()
}

#[test]
fn cycle_check_reports_path_and_causes_at_any_level() {
    let references = read_example_references(&[
        ("lib.rs", "mod a; mod b; mod c; pub use c::inner::C;"),
        ("a.rs", "use crate::b::B; pub struct A;"),
        ("b/mod.rs", "mod x; mod y; pub use x::B;"),
        ("b/x.rs", "pub struct B(crate::C, super::y::Y);"),
        ("b/y.rs", "pub struct Y(Box<super::B>);"),
        ("c.rs", "pub mod inner;"),
        ("c/inner.rs", "pub struct C(super::super::a::A);"),
    ]);
    let expected = [
        "crate::a -> crate::b -> crate::c -> crate::a
    crate::a uses crate::b::x::B
    crate::b::x uses crate::c::inner::C
    crate::c::inner uses crate::a::A",
        "crate::b::x -> crate::b::y -> crate::b::x
    crate::b::x uses crate::b::y::Y
    crate::b::y uses crate::b::x::B",
    ];
    assert_eq!(describe_cycles(&references), expected);
}

#[test]
fn cycle_check_includes_items_of_parent_module() {
    let source = "mod a { pub struct A(super::Root); } pub struct Root(Box<a::A>);";
    let expected = "crate::a -> crate::self -> crate::a
    crate::a uses crate::Root
    crate uses crate::a::A";
    let references = read_example_references(&[("lib.rs", source)]);
    assert_eq!(describe_cycles(&references), [expected]);
}

/// Counts the cycles of a crate in which `a` uses `b`, and `b` consists of `source`.
fn count_cycles_with_module(source: &str) -> usize {
    let root = "
        mod a {
            use crate::b::B;
            pub struct A;
            pub fn a() {}
            #[macro_export]
            macro_rules! exported { () => {} }
        }
        mod b;
        mod c { pub struct C; }
        pub use a::{A as Renamed, a};
        pub use a::*;
        pub use c::C;";
    describe_cycles(&read_example_references(&[
        ("lib.rs", root),
        ("b.rs", source),
    ]))
    .len()
}

#[test]
fn cycle_check_resolves_every_form_of_path() {
    for source in [
        "use crate::a::A;",
        "use crate::{c, a::{self as alias}};",
        "use super::a::*;",
        "use crate::Renamed;",
        "use crate::A;",
        "use crate::exported;",
        "pub use crate::a::A;",
        "use super::*; fn f(_: Renamed) {}",
        "use crate as root; fn f() { root::a::a() }",
        "fn f() { use super::a::a; }",
        "fn f() { self::super::a() }",
        "fn f() -> Vec<crate::a::A> {}",
        "fn f() { let crate::a::A = x; }",
        "impl crate::a::A {}",
        "mod inner { fn f() { super::super::a::a() } }",
        r#"fn f() { format!("{:?}", [S { field: crate::a::A }]); }"#,
        "macro_rules! m { () => { $crate::a::a() } }",
        "#[arg(value_parser = crate::a::a)] struct S;",
        "#[cfg(not(test))] use crate::a::A;",
    ] {
        assert_eq!(count_cycles_with_module(source), 1, "{source}");
    }
}

#[test]
fn cycle_check_ignores_tests_comments_and_unrelated_paths() {
    for source in [
        "use crate::C;",
        "#[cfg(test)] use crate::a::A;",
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "#[cfg(test)] mod file_that_is_not_read;",
        "impl B { #[cfg(test)] fn f(_: crate::a::A) {} }",
        "/// See [`crate::a::A`].\n pub(super) fn f(a: u8) -> &str { a; \"crate::a::A\" }",
        "use other_crate::a::A;",
    ] {
        assert_eq!(count_cycles_with_module(source), 0, "{source}");
    }
}

#[test]
fn io_check_follows_imports_and_sees_macros() {
    for (source, expected) in [
        ("use std::{fmt, fs as files};", true),
        ("use std as library; fn f() { library::env::args(); }", true),
        ("fn f() { assert!(std::fs::exists(path)); }", true),
        ("fn f() { std::println!(); }", true),
        ("fn f(print: std::fmt::Error) { drop(print) }", false),
    ] {
        let references = read_example_references(&[("lib.rs", source)]);
        assert_eq!(references.iter().any(is_io), expected, "{source}");
    }
}

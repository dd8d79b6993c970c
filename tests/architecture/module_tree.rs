//! Parses the modules of a crate, and resolves the paths that they mention.
//!
//! Method calls are not resolved, because that needs type inference. A `use` item inside a function
//! counts for its whole module.

use proc_macro2::{TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use syn::visit::{self, Visit};

/// The segments of a path. Those of a module's path start with `crate`.
pub type Segments = Vec<String>;

/// What a path refers to, after all imports and re-exports are followed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// A module of this crate.
    Module(Segments),
    /// An item that `module` defines.
    Item { module: Segments, name: String },
    /// Anything else: a path into another crate, a name of the prelude, or a local variable.
    External(Segments),
}

/// A mention of `target` in the module `source`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub source: Segments,
    pub target: Target,
    /// Whether the mention is a `pub use`.
    pub is_reexport: bool,
}

struct Mention {
    path: Segments,
    is_reexport: bool,
}

#[derive(Default)]
struct Module {
    item_names: BTreeSet<String>,
    /// By the name that they bind, the paths of `use` items.
    imports: BTreeMap<String, Vec<Segments>>,
    glob_imports: Vec<Segments>,
    mentions: Vec<Mention>,
}

/// The modules of one crate, without its `#[cfg(test)]` code.
#[derive(Default)]
pub struct ModuleTree {
    modules: BTreeMap<Segments, Module>,
}

impl ModuleTree {
    /// Parses `root_file`, and the files of all modules that it declares.
    pub fn parse(root_file: &Path) -> ModuleTree {
        let mut tree = ModuleTree::default();
        let mut collector = Collector {
            tree: &mut tree,
            module_path: vec!["crate".into()],
            directory: root_file.parent().unwrap().into(),
        };
        collector.visit_source_file(root_file);
        tree
    }

    /// Resolves every path in every module.
    pub fn list_references(&self) -> BTreeSet<Reference> {
        let mut references = BTreeSet::new();
        for (source, module) in &self.modules {
            for mention in &module.mentions {
                for target in self.resolve_path(source, &mention.path, &mut Vec::new()) {
                    references.insert(Reference {
                        source: source.clone(),
                        target,
                        is_reexport: mention.is_reexport,
                    });
                }
            }
        }
        references
    }

    /// Returns several targets if a name is in several namespaces. `active_lookups` has the names
    /// whose resolution is in progress, which stops the recursion of `pub use name::name`.
    fn resolve_path(
        &self,
        module_path: &Segments,
        path: &[String],
        active_lookups: &mut Vec<Segments>,
    ) -> Vec<Target> {
        let mut targets = self.resolve_name(module_path, &path[0], active_lookups);
        if targets.is_empty() {
            return vec![Target::External(path.into())];
        }
        for name in &path[1..] {
            // A function that has the name of a module cannot be the prefix of a path.
            if let Some(module) = targets
                .iter()
                .find(|target| matches!(target, Target::Module(_)))
            {
                targets = vec![module.clone()];
            }
            let mut next_targets = Vec::new();
            for target in targets {
                match target {
                    Target::Module(module) => {
                        let found = self.resolve_name(&module, name, active_lookups);
                        if found.is_empty() {
                            // A macro generates this item.
                            let name = name.clone();
                            next_targets.push(Target::Item { module, name });
                        }
                        next_targets.extend(found);
                    }
                    // The rest of the path names a variant or an associated item.
                    Target::Item { .. } => next_targets.push(target),
                    Target::External(prefix) => {
                        next_targets.push(Target::External(append_segment(&prefix, name)));
                    }
                }
            }
            targets = next_targets;
        }
        targets
    }

    fn resolve_name(
        &self,
        module_path: &Segments,
        name: &str,
        active_lookups: &mut Vec<Segments>,
    ) -> Vec<Target> {
        match name {
            "crate" => return vec![Target::Module(module_path[..1].into())],
            "self" => return vec![Target::Module(module_path.clone())],
            "super" => return vec![Target::Module(module_path[..module_path.len() - 1].into())],
            _ => {}
        }
        let module = &self.modules[module_path];
        let qualified_name = append_segment(module_path, name);
        let mut targets = Vec::new();
        if self.modules.contains_key(&qualified_name) {
            targets.push(Target::Module(qualified_name.clone()));
        }
        if module.item_names.contains(name) {
            targets.push(Target::Item {
                module: module_path.clone(),
                name: name.into(),
            });
        }
        if active_lookups.contains(&qualified_name) {
            return targets;
        }
        active_lookups.push(qualified_name);
        for path in module.imports.get(name).into_iter().flatten() {
            targets.extend(self.resolve_path(module_path, path, active_lookups));
        }
        if targets.is_empty() {
            for path in &module.glob_imports {
                for target in self.resolve_path(module_path, path, active_lookups) {
                    if let Target::Module(imported) = target {
                        targets.extend(self.resolve_name(&imported, name, active_lookups));
                    }
                }
            }
        }
        active_lookups.pop();
        targets
    }
}

fn append_segment(path: &[String], name: impl ToString) -> Segments {
    [path, &[name.to_string()]].concat()
}

fn is_test_only(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        let condition = attribute.parse_args::<syn::Ident>();
        attribute.path().is_ident("cfg") && condition.is_ok_and(|condition| condition == "test")
    })
}

/// Adds the items and paths that it visits to the module `module_path`.
struct Collector<'a> {
    tree: &'a mut ModuleTree,
    module_path: Segments,
    /// The directory with the files of the module's children.
    directory: PathBuf,
}

impl Collector<'_> {
    fn get_module_mut(&mut self) -> &mut Module {
        self.tree
            .modules
            .entry(self.module_path.clone())
            .or_default()
    }

    fn visit_source_file(&mut self, path: &Path) {
        let source =
            std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        let file = syn::parse_file(&source).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        self.visit_file(&file);
    }

    fn add_mention(&mut self, path: Segments, is_reexport: bool) {
        self.get_module_mut()
            .mentions
            .push(Mention { path, is_reexport });
    }

    fn add_imports(&mut self, prefix: &[String], tree: &syn::UseTree, is_reexport: bool) {
        let (name, alias) = match tree {
            syn::UseTree::Name(leaf) => (&leaf.ident, None),
            syn::UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
            syn::UseTree::Path(branch) => {
                let prefix = append_segment(prefix, &branch.ident);
                return self.add_imports(&prefix, &branch.tree, is_reexport);
            }
            syn::UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_imports(prefix, tree, is_reexport);
                }
                return;
            }
            syn::UseTree::Glob(_) => {
                self.get_module_mut().glob_imports.push(prefix.into());
                return self.add_mention(append_segment(prefix, "*"), is_reexport);
            }
        };
        let path = if name == "self" {
            prefix.into()
        } else {
            append_segment(prefix, name)
        };
        let bound_name = alias.unwrap_or_else(|| path.last().unwrap().clone());
        self.get_module_mut()
            .imports
            .entry(bound_name)
            .or_default()
            .push(path.clone());
        self.add_mention(path, is_reexport);
    }

    /// Adds each sequence `a::b::c` in `tokens`, which need not be valid Rust.
    fn add_token_paths(&mut self, tokens: TokenStream) {
        let mut paths: Vec<Segments> = Vec::new();
        // The number of colons since the last identifier, or `None` after any other token.
        let mut colon_count = None;
        for token in tokens {
            colon_count = match token {
                TokenTree::Ident(name) => {
                    match paths.last_mut() {
                        Some(path) if colon_count == Some(2) => path.push(name.to_string()),
                        _ => paths.push(vec![name.to_string()]),
                    }
                    Some(0)
                }
                TokenTree::Punct(mark) if mark.as_char() == ':' => {
                    colon_count.map(|count| count + 1)
                }
                TokenTree::Group(group) => {
                    self.add_token_paths(group.stream());
                    None
                }
                _ => None,
            };
        }
        // A single identifier may be a field, and the `use` item of an imported one is counted.
        for path in paths.into_iter().filter(|path| path.len() > 1) {
            self.add_mention(path, false);
        }
    }
}

impl Visit<'_> for Collector<'_> {
    fn visit_item(&mut self, item: &syn::Item) {
        let (attributes, name) = match item {
            syn::Item::Const(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            syn::Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
            syn::Item::Static(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Type(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Impl(item) => (&item.attrs, None),
            syn::Item::Mod(item) => (&item.attrs, None),
            syn::Item::Use(item) => (&item.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if is_test_only(attributes) {
            return;
        }
        if let Some(name) = name {
            self.get_module_mut().item_names.insert(name.to_string());
            // `#[macro_export]` re-exports a macro from the root of the crate.
            if attributes
                .iter()
                .any(|attribute| attribute.path().is_ident("macro_export"))
            {
                let root = self
                    .tree
                    .modules
                    .entry(self.module_path[..1].into())
                    .or_default();
                let path = append_segment(&self.module_path, name);
                root.imports.entry(name.to_string()).or_default().push(path);
            }
        }
        visit::visit_item(self, item);
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_test_only(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.get_module_mut();
        let mut child = Collector {
            tree: self.tree,
            module_path: append_segment(&self.module_path, &item.ident),
            directory: self.directory.join(item.ident.to_string()),
        };
        child.get_module_mut();
        let sibling_file = child.directory.with_extension("rs");
        match &item.content {
            Some((_, items)) => items.iter().for_each(|item| child.visit_item(item)),
            None if sibling_file.exists() => child.visit_source_file(&sibling_file),
            None => child.visit_source_file(&child.directory.join("mod.rs")),
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_reexport = !matches!(item.vis, syn::Visibility::Inherited);
        self.add_imports(&[], &item.tree, is_reexport);
    }

    // `pub(super)` is not a dependency on the parent.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        // `self` alone is the receiver of a method.
        if !path.is_ident("self") {
            let segments = path
                .segments
                .iter()
                .map(|segment| segment.ident.to_string());
            self.add_mention(segments.collect(), false);
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        // With the `!`, the macro `print!` differs from a variable `print`.
        let name = &invocation.path.segments.last().unwrap().ident;
        self.add_mention(vec![format!("{name}!")], false);
        self.visit_path(&invocation.path);
        self.add_token_paths(invocation.tokens.clone());
    }

    fn visit_attribute(&mut self, attribute: &syn::Attribute) {
        if attribute.path().segments.len() > 1 {
            self.visit_path(attribute.path());
        }
        if let syn::Meta::List(list) = &attribute.meta {
            self.add_token_paths(list.tokens.clone());
        }
    }
}

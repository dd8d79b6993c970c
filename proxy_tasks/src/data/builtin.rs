//! The data sets that are compiled into the binary.

struct BuiltinFile {
    name: &'static str,
    bytes: &'static [u8],
}

macro_rules! embed_files {
    ($($name:literal $extension:literal)*) => {
        &[$(BuiltinFile {
            name: $name,
            bytes: include_bytes!(concat!("../../data/", $name, $extension)),
        }),*]
    };
}

const BUILTIN_FILES: &[BuiltinFile] = embed_files! {
    "digits" ".npz" "fashion7" ".npz" "mnist1d" ".npz" "opticks" ".txt.gz"
    "fashion14" ".npz" "mnist1d-large" ".npz" "bierce" ".txt.gz" "austen" ".txt.gz"
    "letters" ".npz" "landsat" ".npz" "fashion14-test" ".npz" "bible" ".txt.gz"
};

/// The built-in data sets that only `validate` may use.
pub(crate) const HELD_OUT_NAMES: [&str; 4] = ["letters", "landsat", "fashion14-test", "bible"];

/// Returns the names of the built-in data sets.
pub fn list_builtin_names() -> impl Iterator<Item = &'static str> {
    BUILTIN_FILES.iter().map(|file| file.name)
}

/// Returns the file of the built-in data set `name`: an NPZ archive or gzipped text.
pub(super) fn get_builtin_bytes(name: &str) -> Option<&'static [u8]> {
    let file = BUILTIN_FILES.iter().find(|file| file.name == name)?;
    Some(file.bytes)
}

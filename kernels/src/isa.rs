//! Run-time selection of the instruction set.

use fearless_simd::{Level, dispatch, prelude::*};
use std::sync::LazyLock;

/// With the value `avx2`, a CPU with AVX-512 computes exactly what one without it does.
const REQUEST_VARIABLE: &str = "OPTFORGE_INSTRUCTION_SET";

static SIMD_LEVEL: LazyLock<Level> = LazyLock::new(|| {
    let widest = Level::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if get_requested_name() == "avx2" {
        return widest.as_avx2().map_or(widest, Level::Avx2);
    }
    widest
});

fn get_requested_name() -> String {
    let value = std::env::var_os(REQUEST_VARIABLE).unwrap_or_default();
    value.to_string_lossy().to_lowercase()
}

/// Returns the SIMD level in use: by default, the widest that the CPU supports.
#[inline]
pub fn simd_level() -> Level {
    *SIMD_LEVEL
}

/// Returns an error message if the environment requests an instruction set that is not in use.
pub fn check_requested_instruction_set() -> Result<(), String> {
    let requested = get_requested_name();
    let actual = instruction_set();
    if requested.is_empty() || requested == actual {
        return Ok(());
    }
    let alternative = if actual == "avx512" { " or `avx2`" } else { "" };
    Err(format!(
        "{REQUEST_VARIABLE} is `{requested}`, which cannot be selected on this CPU; use \
         `{actual}`{alternative}, or unset it"
    ))
}

/// Returns the number of `f32` elements in a vector of the SIMD level in use.
#[inline]
pub(crate) fn count_lanes() -> usize {
    fn count_level_lanes<S: Simd>(_: S) -> usize {
        S::f32s::LEN
    }
    dispatch!(simd_level(), simd => count_level_lanes(simd))
}

pub(crate) fn has_fused_multiply_add() -> bool {
    matches!(instruction_set(), "avx512" | "avx2" | "neon")
}

/// Returns the name of the instruction set in use. Results are bit-reproducible between CPUs that
/// use the same instruction set.
pub fn instruction_set() -> &'static str {
    match simd_level() {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Avx512(_) => "avx512",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Avx2(_) => "avx2",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Sse4_2(_) => "sse4.2",
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Level::Sse2(_) => "sse2",
        #[cfg(target_arch = "aarch64")]
        Level::Neon(_) => "neon",
        _ => "scalar",
    }
}

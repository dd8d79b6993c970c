//! Huge pages for large arrays. With small pages, the faults of the first write can take a third of
//! the time of loading a data set.

/// Smaller arrays cover at most one whole huge page.
const MIN_BYTE_COUNT: usize = 4 << 20;

/// Asks Linux for huge pages under the capacity of `values`, if it is large. Only pages that have
/// not been written yet are affected at once.
pub fn request_huge_pages<T>(values: &Vec<T>) {
    let byte_count = values.capacity() * size_of::<T>();
    if byte_count < MIN_BYTE_COUNT {
        return;
    }
    // The range covers whole pages. A part would split the mapping, and `realloc` would then copy it.
    // SAFETY: the advice changes neither the contents nor the validity of any memory.
    #[cfg(target_os = "linux")]
    unsafe {
        let start = values.as_ptr().cast::<libc::c_void>().cast_mut();
        let offset = start.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::madvise(
            start.wrapping_byte_sub(offset),
            offset + byte_count,
            libc::MADV_HUGEPAGE,
        );
    }
}

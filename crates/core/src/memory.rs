//! Allocating large vectors with few page faults.

/// Below this many bytes, a vector is unlikely to span a whole huge page.
const LEAST_HUGE: usize = 4 << 20;

/// `vec![0; len]`, for which Linux is asked to use huge pages if it is large, as NumPy's arrays are.
///
/// With 4 kB pages, the page faults of new memory can take longer than reading a file into it.
///
/// ```
/// assert_eq!(cellmosaic_core::large_zeros::<f32>(3), [0.0; 3]);
/// ```
#[doc(hidden)]
pub fn large_zeros<T: num_traits::Zero + Clone>(len: usize) -> Vec<T> {
    let mut zeros = vec![T::zero(); len];
    if size_of_val(&zeros[..]) >= LEAST_HUGE {
        advise_huge_pages(&mut zeros);
    }
    zeros
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the standard library has no way to give this advice")]
fn advise_huge_pages<T>(values: &mut [T]) {
    let (start, len) = (values.as_mut_ptr().cast::<libc::c_void>(), size_of_val(values));
    // SAFETY: the pages named hold `values`, so they are mapped. This advice changes no contents or permissions, and
    // if it is refused nothing changes at all.
    unsafe {
        let before = start.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::madvise(start.wrapping_byte_sub(before), before + len, libc::MADV_HUGEPAGE);
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages<T>(_: &mut [T]) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_advised_vector_holds_zeros_and_can_be_resized() {
        let mut values = large_zeros::<u32>(LEAST_HUGE + 1);
        assert!(values.iter().all(|&value| value == 0));
        values[0] = 7;
        values.push(9);
        assert_eq!((values[0], values[LEAST_HUGE + 1]), (7, 9));
        values.truncate(2);
        values.shrink_to_fit();
        assert_eq!(values, [7, 0]);
    }
}

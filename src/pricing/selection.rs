//! Sets of lines. Each discount makes several, so those of a usual cart take no allocation.

use std::ops::{BitAnd, BitOrAssign, SubAssign};

use smallvec::SmallVec;

const BITS: usize = u64::BITS as usize;

/// A set of places in `Lines`. Sets that meet must be of the same lines.
#[derive(Clone, PartialEq)]
pub struct Selection(SmallVec<u64, 2>);

impl Selection {
    pub fn none(lines: usize) -> Self {
        Self(std::iter::repeat_n(0, lines.div_ceil(BITS)).collect())
    }

    pub fn matching(lines: usize, is_wanted: impl Fn(usize) -> bool) -> Self {
        let mut selection = Self::none(lines);
        (0..lines).filter(|line| is_wanted(*line)).for_each(|line| selection.insert(line));
        selection
    }

    pub fn insert(&mut self, line: usize) {
        self.0[line / BITS] |= 1 << (line % BITS);
    }

    pub fn contains(&self, line: usize) -> bool {
        self.0[line / BITS] & 1 << (line % BITS) != 0
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|bits| *bits == 0)
    }

    /// The runs of neighbours in it, in order.
    fn runs(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.0.iter().enumerate().flat_map(|(word, bits)| {
            let mut bits = *bits;
            std::iter::from_fn(move || {
                let start = (bits != 0).then(|| bits.trailing_zeros())?;
                let length = (bits >> start).trailing_ones();
                // Adding the lowest bit carries through its run, and clears it.
                bits &= bits.wrapping_add(1 << start);
                Some(word * BITS + start as usize..word * BITS + (start + length) as usize)
            })
        })
    }

    pub fn lines(&self) -> impl Iterator<Item = usize> {
        self.runs().flatten()
    }
}

impl BitOrAssign<&Self> for Selection {
    fn bitor_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(bits, more)| *bits |= more);
    }
}

impl SubAssign<&Self> for Selection {
    fn sub_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(bits, less)| *bits &= !less);
    }
}

impl BitAnd for &Selection {
    type Output = Selection;

    fn bitand(self, other: Self) -> Selection {
        Selection(self.0.iter().zip(&other.0).map(|(a, b)| a & b).collect())
    }
}

/// Adds up a value of each selected line, a whole run of neighbours at a time.
pub struct Sums(SmallVec<i64, 16>);

impl Sums {
    pub fn new(values: &[i64]) -> Self {
        let running = values.iter().scan(0, |sum, value| {
            *sum += value;
            Some(*sum)
        });
        Self([0].into_iter().chain(running).collect())
    }

    pub fn over(&self, selection: &Selection) -> i64 {
        selection.runs().map(|run| self.0[run.end] - self.0[run.start]).sum()
    }
}

//! The scenarios that are estimated: three sets of flags, each at a low and a high bound.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// The flags that the sidecar would run with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Preset {
    Default,
    /// `--preset quiet`.
    Quiet,
    /// That, and `--stretch-leases`.
    Stretched,
}

/// What to assume where the log lacks the bodies that would show what happened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bound {
    /// Every write that may have changed something did, and its body differed from all others.
    Low,
    /// No such write changed anything, and all bodies that could have been equal were.
    High,
}

/// One preset at one bound.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Scenario {
    pub preset: Preset,
    pub bound: Bound,
}

impl Scenario {
    /// Every combination of a preset and a bound.
    pub const ALL: [Self; 6] = [
        Self::new(Preset::Default, Bound::Low),
        Self::new(Preset::Default, Bound::High),
        Self::new(Preset::Quiet, Bound::Low),
        Self::new(Preset::Quiet, Bound::High),
        Self::new(Preset::Stretched, Bound::Low),
        Self::new(Preset::Stretched, Bound::High),
    ];

    const fn new(preset: Preset, bound: Bound) -> Self {
        Self { preset, bound }
    }
}

/// A value for each [`Preset`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct ByPreset<T> {
    pub default: T,
    pub quiet: T,
    pub stretched: T,
}

impl<T> Index<Preset> for ByPreset<T> {
    type Output = T;

    fn index(&self, preset: Preset) -> &T {
        match preset {
            Preset::Default => &self.default,
            Preset::Quiet => &self.quiet,
            Preset::Stretched => &self.stretched,
        }
    }
}

impl<T> IndexMut<Preset> for ByPreset<T> {
    fn index_mut(&mut self, preset: Preset) -> &mut T {
        match preset {
            Preset::Default => &mut self.default,
            Preset::Quiet => &mut self.quiet,
            Preset::Stretched => &mut self.stretched,
        }
    }
}

/// A value for each [`Bound`].
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct ByBound<T> {
    pub low: T,
    pub high: T,
}

impl<T: Copy> ByBound<T> {
    /// Uses the same value at both bounds.
    pub fn both(value: T) -> Self {
        Self {
            low: value,
            high: value,
        }
    }

    /// Converts the value at each bound.
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> ByBound<U> {
        ByBound {
            low: convert(self.low),
            high: convert(self.high),
        }
    }
}

impl<T> Index<Bound> for ByBound<T> {
    type Output = T;

    fn index(&self, bound: Bound) -> &T {
        match bound {
            Bound::Low => &self.low,
            Bound::High => &self.high,
        }
    }
}

impl<T> IndexMut<Bound> for ByBound<T> {
    fn index_mut(&mut self, bound: Bound) -> &mut T {
        match bound {
            Bound::Low => &mut self.low,
            Bound::High => &mut self.high,
        }
    }
}

//! Whether a value is no more than what Go writes for a struct that nobody filled in.
//!
//! It is judged as it is read, since a tree of it could take a hundred times its size.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};

/// Each includes the one before.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filling {
    #[default]
    Zeros,
    /// Nulls or empty arrays, which a merge patch writes and an apply does not.
    Voids,
    Values,
}

impl<'de> Deserialize<'de> for Filling {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Judge)
    }
}

struct Judge;

fn scalar<E>(is_zero: bool) -> Result<Filling, E> {
    Ok(match is_zero {
        true => Filling::Zeros,
        false => Filling::Values,
    })
}

impl<'de> Visitor<'de> for Judge {
    type Value = Filling;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Filling, E> {
        scalar(!value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Filling, E> {
        scalar(value == 0)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Filling, E> {
        scalar(value == 0)
    }

    /// `0.0` can be a write where `0` is a no-op.
    fn visit_f64<E>(self, _: f64) -> Result<Filling, E> {
        scalar(false)
    }

    fn visit_str<E>(self, value: &str) -> Result<Filling, E> {
        scalar(value.is_empty())
    }

    fn visit_unit<E>(self) -> Result<Filling, E> {
        Ok(Filling::Voids)
    }

    fn visit_none<E>(self) -> Result<Filling, E> {
        Ok(Filling::Voids)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Filling, A::Error> {
        let mut filling = Filling::Voids;
        while elements.next_element::<IgnoredAny>()?.is_some() {
            filling = Filling::Values;
        }
        Ok(filling)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Filling, A::Error> {
        let mut filling = Filling::Zeros;
        while let Some((IgnoredAny, member)) = members.next_entry::<_, Filling>()? {
            filling = filling.max(member);
        }
        Ok(filling)
    }
}

//! Whether a value is no more than what Go writes for a struct that nobody filled in.
//!
//! Such a struct is not left out, but comes as
//! `{"replicas":0,"loadBalancer":{},"conditions":null}`. The value is judged while it is read,
//! since a tree of it could take a hundred times its size.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};

/// How empty a JSON or YAML value is. An object counts as the greatest of its members.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Emptiness {
    /// It holds nothing but `0`, `false`, `""` and objects of those.
    #[default]
    OnlyZeros,
    /// It also holds `null` or `[]`.
    HasNullsOrEmptyArrays,
    /// It holds anything else.
    HasValues,
}

impl Emptiness {
    fn of_scalar<T: Default + PartialEq>(value: T) -> Self {
        if value == T::default() {
            Self::OnlyZeros
        } else {
            Self::HasValues
        }
    }
}

impl<'de> Deserialize<'de> for Emptiness {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EmptinessVisitor)
    }
}

struct EmptinessVisitor;

impl<'de> Visitor<'de> for EmptinessVisitor {
    type Value = Emptiness;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Emptiness, E> {
        Ok(Emptiness::of_scalar(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Emptiness, E> {
        Ok(Emptiness::of_scalar(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Emptiness, E> {
        Ok(Emptiness::of_scalar(value))
    }

    fn visit_f64<E>(self, _: f64) -> Result<Emptiness, E> {
        // Even `0.0` is a value: it can be a write where `0` is a no-op.
        Ok(Emptiness::HasValues)
    }

    fn visit_str<E>(self, value: &str) -> Result<Emptiness, E> {
        Ok(Emptiness::of_scalar(value))
    }

    fn visit_unit<E>(self) -> Result<Emptiness, E> {
        Ok(Emptiness::HasNullsOrEmptyArrays)
    }

    fn visit_none<E>(self) -> Result<Emptiness, E> {
        Ok(Emptiness::HasNullsOrEmptyArrays)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Emptiness, A::Error> {
        let mut emptiness = Emptiness::HasNullsOrEmptyArrays;
        // The first element decides, but serde needs all of them read.
        while elements.next_element::<IgnoredAny>()?.is_some() {
            emptiness = Emptiness::HasValues;
        }
        Ok(emptiness)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Emptiness, A::Error> {
        let mut emptiness = Emptiness::OnlyZeros;
        while let Some((IgnoredAny, member)) = members.next_entry::<_, Emptiness>()? {
            emptiness = emptiness.max(member);
        }
        Ok(emptiness)
    }
}

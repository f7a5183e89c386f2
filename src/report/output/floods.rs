//! The floods as text, with which a report begins.

use std::fmt::{self, Formatter};

use crate::{engine::FloodKind, report::floods::FloodLine, terminal::printable};

/// Writes three lines for each flood, and nothing if there is none.
pub fn write(f: &mut Formatter<'_>, floods: &[FloodLine]) -> fmt::Result {
    for flood in floods {
        let title = flood.kind.title();
        write!(f, "{title}: {}", printable(&object(flood)))?;
        match flood.piled_up {
            Some(total) => writeln!(f, ", {:.1} more a second, {total} so far", flood.per_second)?,
            None => writeln!(f, ", {:.1} requests a second", flood.per_second)?,
        }
        writeln!(f, "  Cause: {}", printable(&flood.explanation))?;
        writeln!(f, "  Remedy: {}\n", printable(&flood.remedy))?;
    }
    Ok(())
}

fn object(flood: &FloodLine) -> String {
    let FloodLine {
        resource,
        namespace,
        name,
        ..
    } = flood;
    let busiest = match (namespace.is_empty(), name.is_empty()) {
        (true, true) => resource.clone(),
        (true, false) => format!("{resource} {name}"),
        (false, true) => format!("{resource} in {namespace}"),
        (false, false) => format!("{resource} {namespace}/{name}"),
    };
    if flood.objects > 1 && flood.kind != FloodKind::PileUp {
        format!("{busiest} and {} more", flood.objects - 1)
    } else {
        busiest
    }
}

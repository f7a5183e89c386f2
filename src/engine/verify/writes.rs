//! The writes that are trusted less than others, however often they have changed nothing.

use crate::api::{
    body::Target,
    media::Media,
    reply::Reply,
    route::{Route, Verb},
    values,
};

/// Whether it writes a Secret or a ConfigMap back as it is. That is how they are moved to a new
/// encryption key, and one that is missed can't be read once the old key is gone. Nothing shows
/// that a key has been reloaded, so such a write is always forwarded.
pub fn is_rewrite(route: &Route<'_>, body: &[u8], media: Media) -> bool {
    let is_encrypted = route.resource.group.is_empty()
        && matches!(route.resource.plural, "secrets" | "configmaps");
    if !is_encrypted || route.query.is_dry_run() {
        return false;
    }
    match route.verb {
        Verb::Update => true,
        // It can test, copy or replace in ways that set nothing new.
        Verb::Patch if media == Media::JsonPatch => true,
        Verb::Patch => {
            let was_read = Target::read(body, media).is_ok_and(|it| it.is_tied_to_a_version);
            was_read || values::sets_any(body, media) != Ok(true)
        }
        _ => false,
    }
}

/// Whether admission may have replaced a value that was sent, as a webhook puts today's password
/// in place of a reference to it. That can change with no sign, and for this object alone, so no
/// spot check speaks for it. What can't be compared counts as replaced.
pub fn may_be_filled_in(body: &[u8], media: Media, reply: &Reply<'_>) -> bool {
    let (Some(shown), Some(encoding)) = (reply.body(), reply.encoding()) else {
        return true;
    };
    values::are_all_kept(body, media, shown, encoding) != Ok(true)
}

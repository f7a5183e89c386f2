//! The verb of a request, as RBAC and the audit log see it.
//!
//! On a resource, the apiserver derives the verb from the method, the path and the query: a GET is
//! a get, a list or a watch. On any other path, the verb is the method in lower case.

/// What a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    /// A POST on a path that names no resource.
    Post,
    /// A PUT on a path that names no resource.
    Put,
    /// A HEAD on a path that names no resource.
    Head,
    /// Any other method, such as OPTIONS.
    Other,
}

impl Verb {
    /// The verb as the audit log and RBAC rules spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
            Self::Post => "post",
            Self::Put => "put",
            Self::Head => "head",
            Self::Other => "other",
        }
    }

    /// Whether the method is POST, PUT, PATCH or DELETE.
    pub fn is_write(self) -> bool {
        !matches!(
            self,
            Self::Get | Self::List | Self::Watch | Self::Head | Self::Other
        )
    }
}

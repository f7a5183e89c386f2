mod outages;
mod rbac;
mod starting;
mod stopping;

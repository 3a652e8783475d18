//! The order in which several Applications roll out.

use std::collections::BTreeSet;

use slipway_api::{Application, Meta};

/// By namespace, and there each after those that it comes after. What is in a cycle comes last.
pub fn in_order<T>(mut rest: Vec<T>, application: impl Fn(&T) -> &Application) -> Vec<T> {
    let mut ordered = Vec::new();
    while !rest.is_empty() {
        let open = BTreeSet::from_iter(rest.iter().map(|it| application(it).qualified_name()));
        let is_free = |it: &mut T| {
            let it = application(it);
            it.leaders().iter().all(|name| !open.contains(&format!("{}/{name}", it.ns())))
        };
        let free = Vec::from_iter(rest.extract_if(.., is_free));
        ordered.extend(if free.is_empty() { std::mem::take(&mut rest) } else { free });
    }
    ordered.sort_by(|a, b| application(a).ns().cmp(application(b).ns()));
    ordered
}

//! Suggestions for misspelled names.

/// Returns the candidate with the smallest edit distance to `name`, ignoring case. Returns `None`
/// if every distance exceeds a third of the length of `name`, rounded up.
pub fn find_closest_name<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let name = name.to_lowercase();
    let max_distance = name.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .map(|candidate| {
            (
                strsim::osa_distance(&name, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|&(distance, _)| distance <= max_distance && distance < name.len().max(1))
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Returns "did you mean ...?" with the candidate closest to `name`, or `fallback` if none is
/// close.
pub fn format_suggestion<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    fallback: &str,
) -> String {
    match find_closest_name(name, candidates) {
        Some(closest_name) => format!("did you mean `{closest_name}`?"),
        None => fallback.to_owned(),
    }
}

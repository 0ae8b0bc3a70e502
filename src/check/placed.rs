//! What the paths of files say about the objects in them.

use std::{collections::BTreeSet, ffi::OsStr};

use crate::model::{Key, Object};

/// An object, and where it is written.
pub struct Placed<'a> {
    pub object: &'a Object,
    pub key: Key,
    /// Empty where nothing names one.
    pub namespace: &'a str,
    /// The parts of its file's path.
    pub path: &'a [&'a OsStr],
}

impl<'a> Placed<'a> {
    pub fn folder(&self) -> &[&OsStr] {
        &self.path[..self.path.len().saturating_sub(1)]
    }

    pub fn shared_depth(&self, other: &Self) -> usize {
        self.path.iter().zip(other.path).take_while(|(own, other)| own == other).count()
    }

    /// The words of its path from `depth` on, less the file's extension.
    fn words(&self, depth: usize) -> BTreeSet<&'a str> {
        let parts = self.path[depth..].iter().filter_map(|part| part.to_str());
        parts.flat_map(words).filter(|word| !["yaml", "yml", "json"].contains(word)).collect()
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|character: char| !character.is_alphanumeric())
}

/// The copies of a target whose paths have the HPA's own words, as `web-prod.yaml` has for
/// `hpa/prod/web.yaml`. Failing that, those that no other copy of the HPA picks in this way.
/// `None` if the names tell nothing. Objects are known by their positions in `placed`.
pub fn namesakes(placed: &[Placed], hpa: usize, peers: &[usize], targets: &[usize]) -> Option<Vec<usize>> {
    let first = &placed[*targets.first()?];
    let words_of = |member: &usize| placed[*member].words(placed[hpa].shared_depth(first));
    let copies: Vec<_> = targets.iter().map(words_of).collect();
    let tells_apart =
        |word: &str| words(first.key.name()).all(|own| own != word) && !copies.iter().all(|copy| copy.contains(word));
    let scores = |wanted: BTreeSet<_>| -> Vec<_> {
        copies.iter().map(|copy| copy.intersection(&wanted).filter(|word| tells_apart(word)).count()).collect()
    };
    let scoring = |scores: Vec<usize>, score| -> Vec<_> {
        targets.iter().zip(scores).filter(|(_, own)| *own == score).map(|(target, _)| *target).collect()
    };
    let own = scores(words_of(&hpa));
    let picked = match own.iter().copied().max()? {
        0 => scoring(scores(peers.iter().flat_map(words_of).collect()), 0),
        best => scoring(own, best),
    };
    (1..targets.len()).contains(&picked.len()).then_some(picked)
}

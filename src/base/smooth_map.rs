//! A hash table in many parts, each of which grows by itself. A single table of a million entries
//! would hold up all who wait on it whenever it grew, if only to fault in its new pages.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

const PARTS: usize = 256;

pub struct SmoothMap<K, V> {
    parts: Box<[HashMap<K, V>]>,
    chooser: RandomState,
    len: usize,
}

impl<K, V> Default for SmoothMap<K, V> {
    fn default() -> Self {
        let parts = (0..PARTS).map(|_| HashMap::new()).collect();
        Self { parts, chooser: RandomState::new(), len: 0 }
    }
}

impl<K: Hash + Eq, V> SmoothMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.parts[self.part_of(key)].get(key)
    }

    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.parts[self.part_of(key)].get_mut(key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        let replaced = self.parts[self.part_of(&key)].insert(key, value);
        self.len += usize::from(replaced.is_none());
    }

    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.parts[self.part_of(key)].remove(key).inspect(|_| self.len -= 1)
    }

    fn part_of<Q: Hash + ?Sized>(&self, key: &Q) -> usize {
        self.chooser.hash_one(key) as usize % PARTS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_plain_table_would() {
        let (mut smooth, mut plain) = (SmoothMap::default(), HashMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        for turn in 0..10_000 {
            let key = random.u16(..1000).to_string();
            assert_eq!(smooth.get(key.as_str()), plain.get(&key));
            assert_eq!(smooth.get_mut(key.as_str()), plain.get_mut(&key));
            if random.bool() {
                smooth.insert(key.clone(), turn);
                plain.insert(key, turn);
            } else {
                assert_eq!(smooth.remove(key.as_str()), plain.remove(&key));
            }
            assert_eq!(smooth.len(), plain.len());
        }
    }
}

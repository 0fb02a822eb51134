//! Stand-in addresses for host names. The sandbox resolves nothing itself: the bridge must see the name.

use std::collections::HashMap;
use std::net::Ipv4Addr;

/// In 198.18.0.0/15, which is never routed, and which Chromium treats as public.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 1, 0);

/// Beyond this many names, the oldest gives up its address.
const MAX_NAMES: usize = 32_768;

#[derive(Default)]
pub struct Names {
    names: Vec<String>,
    places: HashMap<String, usize>,
    next_place: usize,
}

impl Names {
    pub fn address_of(&mut self, name: &str) -> Ipv4Addr {
        let name = name.trim_end_matches('.').to_ascii_lowercase();
        let place = self.places.get(&name).copied().unwrap_or_else(|| self.add(name));
        Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + place as u32)
    }

    pub fn name_of(&self, address: Ipv4Addr) -> Option<String> {
        self.names.get(address.to_bits().checked_sub(FIRST_ADDRESS.to_bits())? as usize).cloned()
    }

    fn add(&mut self, name: String) -> usize {
        let place = self.next_place;
        self.next_place = (place + 1) % MAX_NAMES;
        match self.names.get_mut(place) {
            Some(oldest) => drop(self.places.remove(&std::mem::replace(oldest, name.clone()))),
            None => self.names.push(name.clone()),
        }
        self.places.insert(name, place);
        place
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_address_until_the_table_comes_round() {
        let mut names = Names::default();
        let address = names.address_of("Site.Test.");
        assert_eq!(names.address_of("site.test"), address);
        assert_eq!(names.name_of(address).unwrap(), "site.test");
        assert_eq!(names.name_of(Ipv4Addr::new(203, 0, 113, 1)), None);

        let last = (0..MAX_NAMES).map(|number| names.address_of(&format!("{number}.test"))).last();
        assert_eq!(last, Some(address));
        assert_eq!(names.places.len(), MAX_NAMES);
        assert_ne!(names.address_of("site.test"), address);
    }
}

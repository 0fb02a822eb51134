//! Previews: a port of a sandbox, on a host name that is the whole permission to reach it.

use std::time::Duration;

use data_encoding::BASE32_DNSSEC;
use jiff::Timestamp;

use crate::agent::{Agent, AgentId, InstanceId};
use crate::event::now;
use crate::secrets::Vault;
use crate::{Bridge, Error};

const PURPOSE: &str = "a preview";

/// The first label of the host name carries all of it, so nothing is stored.
#[derive(Debug, PartialEq)]
pub struct Preview {
    pub port: u16,
    pub expires_at: Timestamp,
    instance: InstanceId,
}

impl Preview {
    /// No time once it has expired.
    pub fn time_left(&self) -> Duration {
        self.expires_at.duration_since(now()).try_into().unwrap_or_default()
    }

    /// With the signature these are 38 bytes, and so 61 of the 63 letters that a label may have.
    fn label(&self, vault: &Vault) -> String {
        let instance = hex::decode(self.instance.as_str()).unwrap_or_default();
        let content = [&self.port.to_be_bytes()[..], &self.expires_at.as_second().to_be_bytes(), &instance];
        BASE32_DNSSEC.encode(&vault.sign(PURPOSE, &content.concat()))
    }

    fn from_label(label: &str, vault: &Vault) -> Option<Self> {
        let signed = BASE32_DNSSEC.decode(label.as_bytes()).ok()?;
        let (port, rest) = vault.verify(PURPOSE, &signed)?.split_first_chunk()?;
        let (expiry, instance) = rest.split_first_chunk()?;
        Some(Self {
            port: u16::from_be_bytes(*port),
            expires_at: Timestamp::from_second(i64::from_be_bytes(*expiry)).ok()?,
            instance: InstanceId::from_bits(instance.try_into().ok()?),
        })
    }
}

impl Bridge {
    /// Returns the URL, and when it expires. Nothing need listen on the port yet.
    pub async fn make_preview(
        &self,
        agent: &AgentId,
        port: u16,
        life: Duration,
    ) -> Result<(String, Timestamp), Error> {
        let Agent { instance, .. } = self.agent_for_write(agent).await?;
        let end = now() + life;
        // The label holds whole seconds.
        let expires_at = Timestamp::from_second(end.as_second() + 1).unwrap_or(end);
        let label = Preview { port, expires_at, instance }.label(&self.records.vault);
        Ok((format!("{}/", self.addresses.preview_url.origin(&label)), expires_at))
    }

    pub async fn open_preview(&self, label: &str) -> Result<(Agent, Preview), Error> {
        let preview = Preview::from_label(label, &self.records.vault)
            .filter(|preview| preview.expires_at > now())
            .ok_or(Error::BadLink)?;
        let record = self.store.agent_of_instance(&preview.instance).await?.ok_or(Error::BadLink)?;
        let agent = self.records.agent_from(record)?;
        agent.check_active().map(|()| (agent, preview))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_fits_a_host_name_and_opens_only_unchanged_and_with_its_key() {
        let [vault, other] = [(); 2].map(|()| Vault::new(&Vault::random_key()).unwrap());
        let expires_at = Timestamp::from_second(2_000_000_000).unwrap();
        let preview = Preview { port: 8000, expires_at, instance: InstanceId::random() };
        let label = preview.label(&vault);
        assert!(label.len() <= 63 && label.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z')));
        assert_eq!(Preview::from_label(&label, &vault), Some(preview));
        assert_eq!(Preview::from_label(&label, &other), None);
        for place in 0..label.len() {
            let mut changed = label.clone().into_bytes();
            changed[place] = if changed[place] == b'0' { b'g' } else { b'0' };
            assert_eq!(Preview::from_label(str::from_utf8(&changed).unwrap(), &vault), None);
        }
    }
}

//! The `state` of a link that connects an agent to a service. It is signed and carries all of it, so nothing is stored.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::Integration;
use crate::agent::Agent;
use crate::event::now;
use crate::{Bridge, Error};

const LIFE: Duration = Duration::from_secs(15 * 60);

pub struct Ticket {
    pub state: String,
    /// For PKCE.
    pub verifier: String,
}

impl Bridge {
    pub fn ticket(&self, agent: &Agent, service: &Integration) -> Ticket {
        let (expiry, nonce) = ((now() + LIFE).as_second(), rand::random::<u32>());
        let content = format!("{} {} {expiry} {nonce:x} ", agent.id, service.name);
        let signed = self.records.vault.sign(&purpose(agent, service), content.as_bytes());
        self.ticket_of(BASE64_URL_SAFE_NO_PAD.encode(signed))
    }

    /// Who is connecting to what.
    pub async fn redeem(&self, state: &str) -> Result<(Agent, &Integration, Ticket), Error> {
        let signed = BASE64_URL_SAFE_NO_PAD.decode(state).map_err(|_| Error::BadLink)?;
        let claim = String::from_utf8_lossy(&signed);
        let [agent, service, expiry, ..] = claim.split(' ').collect::<Vec<_>>()[..] else {
            return Err(Error::BadLink);
        };
        let service = self.records.defaults.integrations.iter().find(|known| known.name == service);
        let service = service.ok_or(Error::BadLink)?;
        let agent = match self.agent(&agent.parse().map_err(|_| Error::BadLink)?).await {
            Err(Error::NoSuchAgent(_)) => return Err(Error::BadLink),
            found => found?,
        };
        let is_genuine = self.records.vault.verify(&purpose(&agent, service), &signed).is_some();
        if !is_genuine || !expiry.parse().is_ok_and(|expiry: i64| expiry > now().as_second()) {
            return Err(Error::BadLink);
        }
        agent.check_active()?;
        Ok((agent, service, self.ticket_of(state.to_owned())))
    }

    fn ticket_of(&self, state: String) -> Ticket {
        let verifier =
            BASE64_URL_SAFE_NO_PAD.encode(self.records.vault.derive("a verifier", state.as_bytes()));
        Ticket { state, verifier }
    }
}

/// It holds the most lasting token that the agent has, so that once one link is used, none replaces that account.
fn purpose(agent: &Agent, service: &Integration) -> String {
    let token = service.tokens.iter().rev().find_map(|name| agent.secrets.value(name));
    format!("connecting {} in place of {token:?}", agent.instance)
}

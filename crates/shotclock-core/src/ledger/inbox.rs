//! Messages from people, and how far each has got on its way to the model.

/// The messages that a run has accepted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inbox {
    accepted: u32,
    /// The ids that senders gave, by which a repeat is known.
    ids: Vec<String>,
    /// The messages that the model may not have seen, oldest first.
    unheard: Vec<Message>,
}

/// An accepted message that a new runner would have to send.
#[derive(Clone, Debug, PartialEq)]
struct Message {
    text: String,
    delivery: Delivery,
}

/// How far a message has got.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Delivery {
    Held,
    Sent,
    /// A call has returned since it was sent, so the model's next request carries it.
    InNextRequest,
}

impl Inbox {
    /// Whether a message with this id was accepted before.
    pub fn has(&self, id: Option<&str>) -> bool {
        id.is_some_and(|id| self.ids.iter().any(|known| known == id))
    }

    pub(super) fn accepted(&self) -> u32 {
        self.accepted
    }

    /// The messages that are still to be sent, oldest first.
    pub(crate) fn held(&self) -> impl Iterator<Item = &str> {
        let held = self.unheard.iter().filter(|message| message.delivery == Delivery::Held);
        held.map(|message| message.text.as_str())
    }

    pub(super) fn accept(&mut self, id: Option<&str>, text: &str) {
        self.accepted = self.accepted.saturating_add(1);
        if let Some(id) = id {
            self.ids.push(id.into());
        }
        self.unheard.push(Message { text: text.into(), delivery: Delivery::Held });
    }

    /// The oldest held message has been written to the agent.
    pub(super) fn on_sent(&mut self) {
        if let Some(message) = self.unheard.iter_mut().find(|message| message.delivery == Delivery::Held) {
            message.delivery = Delivery::Sent;
        }
    }

    pub(super) fn on_call_ended(&mut self) {
        for message in &mut self.unheard {
            if message.delivery == Delivery::Sent {
                message.delivery = Delivery::InNextRequest;
            }
        }
    }

    /// A new call shows that the model has answered its next request.
    pub(super) fn on_call_started(&mut self) {
        self.unheard.retain(|message| message.delivery != Delivery::InNextRequest);
    }

    pub(super) fn on_turn_ended(&mut self) {
        self.unheard.retain(|message| message.delivery == Delivery::Held);
    }

    /// The process that the unheard messages were sent to is gone, so they must be sent again.
    pub(super) fn hold_again(&mut self) {
        for message in &mut self.unheard {
            message.delivery = Delivery::Held;
        }
    }
}

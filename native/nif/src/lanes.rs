//! Chooses the publisher for each message. A lane stays with one publisher while that holds any of
//! its messages, which keeps their order. Otherwise it goes where the least is waiting, so a
//! publisher that is blocked holds up few lanes.

const LANES: usize = 4096;
/// Waking another publisher costs more than it saves for fewer messages than this.
const SHARE: usize = 12;

pub struct Lanes {
    lanes: Vec<Lane>,
    /// How many messages each publisher holds.
    loads: Vec<usize>,
    chosen: usize,
    /// How many more lanes go to `chosen`.
    room: usize,
}

#[derive(Clone, Default)]
struct Lane {
    publisher: u32,
    messages: u32,
}

impl Lanes {
    pub fn new(publishers: usize) -> Self {
        Self { lanes: vec![Lane::default(); LANES], loads: vec![0; publishers], chosen: 0, room: 0 }
    }

    /// Call before the messages that are to be sent together.
    pub fn begin_round(&mut self) {
        self.room = 0;
    }

    /// The publisher that now holds one more message of this lane.
    pub fn take(&mut self, lane: u32) -> usize {
        let lane = &mut self.lanes[lane as usize % LANES];
        if lane.messages == 0 {
            if self.room == 0 {
                let idlest = (0..self.loads.len()).min_by_key(|&publisher| self.loads[publisher]);
                (self.chosen, self.room) = (idlest.unwrap_or_default(), SHARE);
            }
            (lane.publisher, self.room) = (self.chosen as u32, self.room - 1);
        }
        lane.messages += 1;
        self.loads[lane.publisher as usize] += 1;
        lane.publisher as usize
    }

    /// One message of this lane has been published.
    pub fn release(&mut self, lane: u32) {
        let lane = &mut self.lanes[lane as usize % LANES];
        lane.messages -= 1;
        self.loads[lane.publisher as usize] -= 1;
    }
}

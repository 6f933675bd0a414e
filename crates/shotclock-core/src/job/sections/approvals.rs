//! The keys of `[approvals]`.

use crate::approval::{Policy, Rule, Stance};
use crate::job::keys::{Key, Setting, Shape};
use crate::job::kind::Ability;
use crate::time::{Allowance, Period};

// MIGRATE: use `section!` on `Policy`, and move it here
impl Setting for Policy {
    const SHAPE: Shape = Shape::Table(&[
        Key::new::<Stance>("default"),
        Key::new::<Vec<Rule>>("allow").needs(Ability::Tools),
        Key::new::<Vec<Rule>>("ask").needs(Ability::Tools),
        Key::new::<Vec<Rule>>("deny").needs(Ability::Tools),
        Key::new::<Allowance>("park_after"),
        Key::new::<Period>("expires"),
    ]);
}

impl Setting for Stance {
    const SHAPE: Shape = Shape::Word;
}

impl Setting for Rule {
    const SHAPE: Shape = Shape::Text;
}

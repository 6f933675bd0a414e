//! The sandbox's home, and what is lent from the user's.

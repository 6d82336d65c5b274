mod index;
mod objects;
mod remedies;
mod runbook;
mod world;

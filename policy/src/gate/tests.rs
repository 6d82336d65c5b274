mod entry;
mod rules;
mod simulation;

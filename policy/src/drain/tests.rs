mod cases;
mod orders;
mod world;

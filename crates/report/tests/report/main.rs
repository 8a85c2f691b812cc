//! Pages and plots, read back as a browser would read them.

mod maps;
mod pages;
mod tissue;
mod verdict;

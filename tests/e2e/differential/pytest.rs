//! Odd pytest suites, with the plug-ins that people have.

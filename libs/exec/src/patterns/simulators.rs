//! The lines by which a simulator reports an error, and then exits 0. No test prints one of these by chance.

pub const ERRORS: [&str; 8] = [
    // Icarus ends `$error` with this line, and indents it otherwise for `$warning` and `$info`.
    r"^       Time: \d+ +Scope: ",
    // The summaries of UVM and cocotb.
    r"^(# )?UVM_(ERROR|FATAL) *: *[1-9]\d* *$",
    r"\*\* TESTS=\d+ PASS=\d+ FAIL=[1-9]",
    // GHDL.
    r":\d+:\d+:@\d+[a-z]+:\((psl assertion|assertion|report) (error|failure)\)",
    // Questa, VCS, Xcelium and Verilator.
    r"^# \*\* (Error|Fatal)( \(suppressible\))?: ",
    r#"^(Error|Fatal): "[^"]+", \d+: \S+: at time "#,
    r"^(xmsim|ncsim): \*[EF],",
    r"%(Error|Fatal): \S+:\d+: Assertion failed in ",
];

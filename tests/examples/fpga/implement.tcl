lassign $argv board source bitstream
set parts {U250 xcu250-figd2104-2L-e Z2 xc7z020clg400-1}
read_verilog $source
synth_design -top [file rootname [file tail $source]] -part [dict get $parts $board]
place_design
route_design
write_bitstream -force $bitstream

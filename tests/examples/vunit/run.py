from vunit import VUnit, __version__

vu = VUnit.from_argv(**{"compile_builtins": False} if __version__ < "5" else {})
vu.add_vhdl_builtins()
vu.add_library("lib").add_source_files(["rtl/*.vhd", "tests/*.vhd"])
vu.main()

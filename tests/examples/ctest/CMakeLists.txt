cmake_minimum_required(VERSION 3.20)
project(bits C)
enable_testing()

foreach(name IN ITEMS gray parity)
  add_executable(test_${name} tests/test_${name}.c src/${name}.c)
  add_test(NAME ${name} COMMAND test_${name})
endforeach()

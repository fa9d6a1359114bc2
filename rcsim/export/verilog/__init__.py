"""Verilog cores of fixed-point networks."""

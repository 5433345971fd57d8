varve_test(wire_test varve_wire)

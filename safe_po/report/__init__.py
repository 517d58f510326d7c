"""Constraint-violation reports. They read run folders, import nothing from them, and know no algorithm."""

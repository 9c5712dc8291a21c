"""Array operations that networks are built from. Every form that is special to a device is here."""

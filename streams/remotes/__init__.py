"""Services that agents reach only through Holdgate, which holds their credentials."""

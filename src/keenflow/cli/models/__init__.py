"""The work behind `keenflow inspect` and `keenflow predict`. No other command imports it."""

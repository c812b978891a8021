"""Options of autograph."""

"""What `auto` loses against always showing the best arm, beside other rules and packages."""

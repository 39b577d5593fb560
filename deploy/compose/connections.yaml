# What plans may reach.
data: /data

daemon: v1
cron: v1
recreate: v1

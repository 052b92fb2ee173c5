"""What `zoo.diagnose` measures while a policy plays, and the rules that it judges that by."""

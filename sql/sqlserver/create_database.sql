IF NOT EXISTS (SELECT 1 FROM sys.databases WHERE name = N{{ database | literal }})
    CREATE DATABASE {{ database | bracket }};
